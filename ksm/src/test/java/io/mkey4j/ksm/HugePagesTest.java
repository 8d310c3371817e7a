package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.internal.os.HugePageMode;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("contract")
class HugePagesTest extends OnRig {
  private static final Settings HUGE = PLAIN.withStrict("ksm.huge_pages", "yes");

  private static final long HUGE_PAGE = Libc.hugePageSize();

  private final Mapping memory = untouched(7 * HUGE_PAGE);
  private final long lead = -memory.address() & (HUGE_PAGE - 1);
  private final Request request = Request.of(memory.address() + lead + 100, 9 * HUGE_PAGE / 2, RW);

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void onlyWholeHugePagesWithinTheRangeAreAdvisedAndNoByteChanges(boolean bySetting) {
    memory.put(lead + 3 * HUGE_PAGE / 2, new byte[] {7});
    Registration key =
        closing(
            bySetting
                ? domain(HUGE).register(request)
                : domain(CHUNKED).register(request.hugePages(true)));
    assertThat(memory.bytesWithFlag("hg")).isEqualTo(3 * HUGE_PAGE);
    assertThat(key.plan().explain()).contains("huge pages were asked for");
    assertThat(read(key, 3 * HUGE_PAGE / 2 - 101, 3)).containsExactly(0, 7, 0);
  }

  @Test
  void sharedAndResidentMemoryAndARequestThatSaysNoAreLeftAlone() {
    KeyDomain domain = domain(HUGE);
    assertThat(explain(domain, request.hugePages(false))).doesNotContain("huge");
    assertThat(explain(domain, request)).contains("no huge pages were asked for", "resident");
    Libc.mmap(
        memory.address(),
        memory.length(),
        LibcAbi.PROT_READ | LibcAbi.PROT_WRITE,
        LibcAbi.MAP_SHARED | LibcAbi.MAP_ANONYMOUS | LibcAbi.MAP_FIXED,
        -1,
        0);
    assertThat(explain(domain, request)).contains("not private and anonymous");
    assertThat(memory.bytesWithFlag("hg")).isZero();
  }

  @Test
  void thePlanSuggestsThemOnlyWhereTheyWouldHaveHelped() {
    KeyDomain domain = domain(PLAIN.with("ksm.prefault_threshold", "4m"));
    boolean available = !HugePageMode.read().orElse("never").equals("never");
    assertThat(explain(domain, request).contains("ksm.huge_pages=yes")).isEqualTo(available);
    assertThat(memory.bytesWithFlag("hg")).isZero();
    assertThat(explain(domain, request)).as("resident").doesNotContain("huge");
    assertThat(closing(domain.allocate(8 * MIB, RW)).plan().explain()).doesNotContain("huge");
  }

  private static String explain(KeyDomain domain, Request request) {
    try (Registration key = domain.register(request)) {
      return key.plan().explain();
    }
  }
}
