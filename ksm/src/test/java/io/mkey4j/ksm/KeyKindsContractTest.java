package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Each kind over one region and over chunks. Without KSM, the kinds that need it must be refused.
 */
@Tag("contract")
class KeyKindsContractTest extends OnRig {
  private static final Access ALL = RW.plus(Access.REMOTE_ATOMIC);
  private static final int START = 4096 + 64;
  private static final int LENGTH = 3 * MIB;

  private final Mapping memory = random(4 * MIB);
  private KeyDomain domain;

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aGrantReachesExactlyItsBytesUntilItIsRevoked(boolean chunked) {
    Registration pool = pool(chunked, RW);
    long regions = rig().liveRegions();
    Grant grant = pool.grant(MIB - 5001, MIB + 7, Access.REMOTE_READ);
    assertThat(rig().liveRegions() - regions).isEqualTo(rig().hasKsm() ? 0 : 1);
    assertThat(grant.explain()).contains(rig().hasKsm() ? "indirect key" : "driver may reuse");
    assertShowsExactly(grant, memory, START + MIB - 5001);
    assertRefused(() -> write(grant, 0, (byte) 1));
    RemoteKey revoked = RemoteKey.decode(grant.remote().encode());

    grant.close();

    assertRefused(() -> rig().peer().read(revoked.rkey(), revoked.iova(), 1));
    assertThat(read(pool, 0, 1)).isEqualTo(memory.get(START, 1));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aRebasedKeyHidesTheAddress(boolean chunked) {
    Registration pool = pool(chunked, RW);
    long pageStart = 2L * Libc.pageSize();
    Grant fromZero = pool.rebased(pageStart - START, 2 * MIB, RW, 0);
    assertThat(fromZero.iova()).isZero();
    assertShowsExactly(fromZero, memory, pageStart);
    if (rig().hasKsm()) {
      assertShowsExactly(pool.rebased(3, 2 * MIB, RW, -2 * MIB - 1), memory, START + 3);
    } else {
      assertThat(failure(Reason.UNSUPPORTED, () -> pool.rebased(3, MIB, RW, 0)))
          .hasMessageContaining("page offset");
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void keysDeriveFromARegistrationWithAnIovaOfItsOwn(boolean chunked) {
    Registration pool =
        domain(layout(chunked))
            .register(
                Request.of(memory.address() + START, LENGTH, ALL).iova(START % Libc.pageSize()));
    assertShowsExactly(pool.grant(MIB - 9000, MIB, RW), memory, START + MIB - 9000);
    assertAddsExactly(pool.atomicKey(), START);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anAtomicGrantIsExactWhetherOrNotItsEndsAreAligned(boolean chunked) {
    Registration pool = pool(chunked, ALL);
    Grant aligned = pool.grant(64, 2 * MIB, Access.REMOTE_ATOMIC);
    Grant unaligned = pool.grant(8, 16, Access.REMOTE_ATOMIC);
    assertThat(aligned.explain().contains("of its own")).isEqualTo(!rig().hasKsm());
    assertThat(unaligned.explain()).contains("of its own");
    assertAddsExactly(aligned, START + 64);
    assertAddsExactly(unaligned, START + 8);
  }

  @ParameterizedTest
  @CsvSource({"false, false", "false, true", "true, false", "true, true"})
  void anAtomicKeyIsShiftedAndNeverOverRelaxedRegions(boolean chunked, boolean relaxed) {
    Registration pool =
        domain(layout(chunked))
            .register(
                Request.of(memory.address() + 8, LENGTH + 8, relaxed ? RW : ALL)
                    .relaxedOrdering(relaxed));
    long regions = rig().liveRegions();
    Grant key = pool.atomicKey();
    assertThat(key.iova() != pool.iova()).isEqualTo(rig().hasKsm());
    assertThat(rig().liveRegions()).isEqualTo(relaxed || !rig().hasKsm() ? 2 * regions : regions);
    assertAddsExactly(key, 8);
    assertRefused(() -> read(key, 0, 8));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aGatheredKeyJoinsPiecesAndClosesWithAnyOfThem(boolean chunked) {
    Registration payload = pool(chunked, RW);
    Registration header = domain.register(memory.address(), 100, RW);
    Supplier<Grant> gather =
        () -> domain.gather(List.of(Piece.of(header, 1, 13), Piece.of(payload)), RW, 0);
    if (refusedWithoutKsm(KeyKind.GATHERED, () -> gather.get().close())) {
      return;
    }
    Grant message = gather.get();
    assertThat(read(message, 0, 13 + LENGTH))
        .isEqualTo(
            ByteBuffer.allocate(13 + LENGTH)
                .put(memory.get(1, 13))
                .put(memory.get(START, LENGTH))
                .flip()
                .array());
    assertRefused(() -> read(message, 13 + LENGTH, 1));
    header.close();
    assertThatIllegalStateException().isThrownBy(message::rkey);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aListTooLongForOneKeyIsNested(boolean chunked) {
    Registration pool = pool(chunked, RW);
    List<Piece> tensors =
        IntStream.range(0, 5000)
            .mapToObj(i -> Piece.of(pool, LENGTH - 600L * (i + 1), 1 + i % 7))
            .toList();
    if (refusedWithoutKsm(KeyKind.GATHERED, () -> domain.gather(tensors, RW, 0))) {
      return;
    }
    Grant all = domain.gather(tensors, Access.REMOTE_READ, 1000);
    ByteBuffer expected = ByteBuffer.allocate((int) all.length());
    tensors.forEach(
        piece -> expected.put(memory.get(START + piece.offset(), (int) piece.length())));
    assertThat(ByteBuffer.wrap(read(all, 0, (int) all.length()))).isEqualTo(expected.flip());
    assertRefused(() -> read(all, all.length(), 1));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aSymmetricKeysValueDependsOnItsSlotAlone(boolean chunked) {
    Registration pool = pool(chunked, RW);
    if (refusedWithoutKsm(KeyKind.SYMMETRIC, () -> pool.symmetricKey(9, RW, 0))) {
      return;
    }
    int rkey;
    try (Grant key = pool.symmetricKey(9, RW, 0)) {
      rkey = key.rkey();
      assertShowsExactly(key, memory, START);
      assertThat(failure(Reason.FIRMWARE, () -> pool.symmetricKey(9, RW, 0)))
          .hasMessageContaining("slot 9");
    }
    Registration elsewhere =
        closing(KeyDomain.on(rig().newPd(), PLAIN)).register(memory.address(), 8, RW);
    assertThat(elsewhere.symmetricKey(9, RW, 1L << 40).rkey()).isEqualTo(rkey);
    assertShowsExactly(pool.symmetricKey(10, RW, (1L << 40) + 77), memory, START);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> pool.symmetricKey(1 << 24, RW, 0))
        .withMessageContaining("outside");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anImportedKeyReachesTheExportersBytesUntilTheExportCloses(boolean chunked) {
    Registration pool = pool(chunked, RW);
    if (refusedWithoutKsm(KeyKind.EXPORTED, () -> pool.export(RW))) {
      return;
    }
    Pd otherPd = rig().newPd();
    Peer peer = rig().peer(otherPd);
    KeyDomain other = closing(KeyDomain.on(otherPd, PLAIN));
    ExportedKey exported = pool.export(Access.REMOTE_READ);
    byte[] token = exported.token();
    assertThat(Arrays.copyOfRange(pool.export(RW).token(), 28, 60))
        .isNotEqualTo(Arrays.copyOfRange(token, 28, 60));

    RemoteKey imported = other.importKey(token).remote();

    assertThat(peer.read(imported.rkey(), imported.iova(), LENGTH))
        .isEqualTo(memory.get(START, LENGTH));
    assertRefused(() -> peer.read(imported.rkey(), imported.iova() - 1, 1));
    assertRefused(() -> peer.read(imported.rkey(), imported.iova() + LENGTH, 1));
    assertRefused(() -> peer.write(imported.rkey(), imported.iova(), new byte[1]));
    token[59] ^= 1;
    failure(Reason.FIRMWARE, () -> other.importKey(token));
    exported.close();
    assertRefused(() -> peer.read(imported.rkey(), imported.iova(), 1));
  }

  @Test
  void theFlushKeyIsEightReadableBytes() {
    KeyDomain plain = domain(PLAIN);
    RemoteKey flush = plain.flushKey();
    assertThat(plain.flushKey()).isEqualTo(flush);
    assertThat(rig().peer().read(flush.rkey(), flush.iova(), 8)).isEqualTo(new byte[8]);
    assertRefused(() -> rig().peer().read(flush.rkey(), flush.iova(), 9));
    assertRefused(() -> rig().peer().write(flush.rkey(), flush.iova(), new byte[1]));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void oneCallRegistersOnSeveralDomains(boolean chunked) {
    List<Pd> pds = List.of(rig().pd(), rig().newPd());
    List<KeyDomain> domains =
        pds.stream().map(pd -> closing(KeyDomain.on(pd, layout(chunked)))).toList();
    try (Registrations all =
        KeyDomain.registerOnAll(domains, Request.of(memory.address(), LENGTH, RW))) {
      for (int i = 0; i < pds.size(); i++) {
        Peer peer = rig().peer(pds.get(i));
        RemoteKey key = all.list().get(i).remote();
        assertThat(peer.read(key.rkey(), key.iova() + LENGTH - 9, 9))
            .isEqualTo(memory.get(LENGTH - 9, 9));
        assertRefused(() -> peer.read(key.rkey(), key.iova() + LENGTH, 1));
      }
    }
    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  @Tag("standin")
  void segmentsCoverWhatOneKeyCannotOnTheStandIn() {
    rig().set("STANDIN_MAX_MR_SIZE", MIB);
    assertSegments(this, domain(PLAIN.with("mlx5.devx", "no")), memory);
  }

  @Test
  @Tag("standin")
  @Tag("softroce")
  void aDeviceWithoutOnDemandPagingSaysSoAndRefusesAPrefetch() {
    Registration pool = pool(false, RW);
    assertThat(domain.missingCapability(KeyKind.ON_DEMAND)).get().asString().contains("odp_caps");
    failure(
        Reason.UNSUPPORTED,
        () -> domain.register(Request.of(memory.address(), MIB, RW).onDemand(true)));
    assertThatThrownBy(() -> rig().pd().prefetch(pool.lkey(), pool.iova(), 4096, true))
        .hasMessageContainingAll("ibv_advise_mr", "SUPP");
  }

  @Test
  void aRevokedKeyStaysAwayFor1024Keys() {
    Registration pool = pool(false, RW);
    if (!refusedWithoutKsm(KeyKind.GATHERED, () -> domain.gather(List.of(Piece.of(pool)), RW, 0))) {
      RevocationTest.churn(pool, new Random(1), 1, 3000);
    }
  }

  static void assertSegments(OnRig test, KeyDomain domain, Mapping memory) {
    Request request = Request.of(memory.address() + START, LENGTH, RW);
    assertThat(failure(Reason.TOO_LARGE, () -> domain.register(request)))
        .hasMessageContaining("registerSegments");
    long offset = START;
    for (Registration segment : domain.registerSegments(request).list()) {
      test.assertShowsExactly(segment, memory, offset);
      offset += segment.length();
    }
    assertThat(offset).isEqualTo(START + LENGTH);
  }

  private Registration pool(boolean chunked, Access access) {
    domain = domain(layout(chunked));
    return domain.register(memory.address() + START, LENGTH, access);
  }

  private boolean refusedWithoutKsm(KeyKind kind, Runnable maker) {
    assertThat(domain.supports(kind)).isEqualTo(rig().hasKsm());
    if (!rig().hasKsm()) {
      assertThat(failure(Reason.UNSUPPORTED, maker)).hasMessageContaining("no KSM");
    }
    return !rig().hasKsm();
  }

  private void assertAddsExactly(MemoryKey key, long offset) {
    for (long at : new long[] {0, key.length() - 8}) {
      memory.put(offset + at, new byte[] {1, 0, 0, 0, 0, 0, 0, 0});
      assertThat(rig().peer().fetchAdd(key.rkey(), key.iova() + at, 41)).isEqualTo(1);
      assertThat(memory.get(offset + at, 1)).containsExactly(42);
    }
    assertRefused(() -> rig().peer().fetchAdd(key.rkey(), key.iova() - 8, 1));
    assertRefused(() -> rig().peer().fetchAdd(key.rkey(), key.iova() + key.length(), 1));
  }

  @Test
  void aGrantSaysWhetherItIsIndirect() {
    OwnedMemory memory = closing(domain(PLAIN).allocate(MIB, RW));
    long regions = rig().liveRegions();
    Grant grant = closing(memory.grant(1, 100, RW));
    assertThat(grant.isIndirect()).isEqualTo(rig().hasKsm());
    assertThat(rig().liveRegions() - regions).isEqualTo(grant.isIndirect() ? 0 : 1);
  }
}
