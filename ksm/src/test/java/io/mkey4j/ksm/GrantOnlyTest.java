package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("contract")
class GrantOnlyTest extends OnRig {
  private final Mapping memory = random(4 * MIB);

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void onceItsGrantIsClosedNoKeyLetsAPeerIn(boolean chunked) {
    Registration local = register(chunked, RW);
    assertThatIllegalStateException().isThrownBy(local::rkey);
    Grant grant = local.grant(MIB - 7, MIB, RW);
    write(grant, 9, (byte) 42);
    assertThat(memory.get(MIB + 2, 1)).containsExactly(42);
    assertShowsExactly(grant, memory, MIB - 7);
    RemoteKey revoked = grant.remote();

    grant.close();

    // Each refusal costs Soft-RoCE a connection, and there an MR's two keys are equal.
    int reach = rig().hasKsm() ? 16 << 8 : 0;
    IntStream.concat(
            IntStream.of(revoked.rkey()),
            IntStream.rangeClosed(-reach, reach).map(step -> local.lkey() + step))
        .forEach(key -> assertRefused(() -> rig().peer().read(key, revoked.iova(), 1)));
  }

  @Test
  void grantsHaveNoMoreThanTheRightsThatWereNamed() {
    Registration local = register(false, Access.REMOTE_READ);

    assertThatIllegalArgumentException()
        .isThrownBy(() -> local.grant(0, 8, RW))
        .withMessageContaining("more than");
    Registration plain = domain(PLAIN).register(memory.address(), MIB, Access.LOCAL_WRITE);
    assertThatIllegalArgumentException().isThrownBy(() -> plain.grant(0, 8, Access.REMOTE_READ));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anAtomicGrantIsARegionOfItsOwn(boolean chunked) {
    Registration local = register(chunked, Access.REMOTE_ATOMIC);

    for (Grant grant : List.of(local.grant(64, 64, Access.REMOTE_ATOMIC), local.atomicKey())) {
      long old = rig().peer().fetchAdd(grant.rkey(), grant.iova(), 5);
      assertThat(rig().peer().fetchAdd(grant.rkey(), grant.iova(), 0)).isEqualTo(old + 5);
    }
    assertThat(local.grant(64, 64, Access.REMOTE_ATOMIC).isIndirect()).isFalse();
    assertRefused(() -> rig().peer().fetchAdd(local.lkey(), local.iova(), 1));
  }

  @Test
  void aPoolsBuffersAreReachedOnlyThroughGrants() {
    BufferPool pool =
        closing(
            domain(PLAIN.with("pool.max_bytes", "1m")).pool(Access.LOCAL_READ, Access.REMOTE_READ));
    try (PooledBuffer buffer = pool.take(100);
        PooledBuffer empty = pool.take(0)) {
      buffer.view().put(99, (byte) 7);

      assertThat(read(buffer.grant(Access.REMOTE_READ), 99, 1)).containsExactly(7);
      assertThat(empty.grant(Access.REMOTE_READ).remote().isEmpty()).isTrue();
      assertThatIllegalStateException().isThrownBy(buffer::remote);
      assertRefused(() -> rig().peer().read(buffer.lkey(), buffer.iova(), 1));
      assertThatIllegalArgumentException().isThrownBy(() -> buffer.grant(RW));
    }
  }

  @ParameterizedTest
  @CsvSource({"4, 4, not REMOTE_READ", "1, 1, need a remote right", "0, 2, with LOCAL_WRITE"})
  void rightsThatDoNotFitAreRefused(int local, int grants, String why) {
    Access has = Access.fromVerbsFlags(local);
    Access gives = Access.fromVerbsFlags(grants);

    assertThatIllegalArgumentException()
        .isThrownBy(() -> Request.of(4096, 1, has).grantOnly(gives))
        .withMessageContaining(why);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> domain(PLAIN).pool(has, gives))
        .withMessageContaining(why);
  }

  @Test
  @Tag("standin")
  void ifFirmwareWantsRightsInChildrenAGrantIsARegionOfItsOwn() {
    rig().set("FLAW", 17);
    Grant grant = register(true, RW).grant(5, 9, RW);

    assertThat(grant.explain()).contains("of its own", "a trial key over a local region");
    assertShowsExactly(grant, memory, 5);
  }

  private Registration register(boolean chunked, Access grants) {
    return domain(layout(chunked))
        .register(Request.of(memory.address(), 4 * MIB, Access.LOCAL_WRITE).grantOnly(grants));
  }
}
