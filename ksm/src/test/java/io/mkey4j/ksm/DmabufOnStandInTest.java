package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.internal.os.LibcAbi;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("standin")
class DmabufOnStandInTest extends DmabufContract {
  @Override
  Rig withSmallRegions() {
    Rig rig = Rig.open();
    rig.set("MAX_MR_SIZE", MIB);
    return rig;
  }

  @Test
  void aRefusalNamesTheDescriptorAndLeavesNothing() {
    try (Rig rig = Rig.open();
        KeyDomain domain = KeyDomain.on(rig.pd(), CHUNKED)) {
      rig.set("FAIL_ERRNO", LibcAbi.EINVAL);
      rig.set("FAIL_REG_MR", 1);
      assertThatThrownBy(() -> domain.register(request(MIB)))
          .hasMessageContaining("descriptor " + fd + " is no dma-buf, but /memfd:dmabuf-test");
    }
  }
}
