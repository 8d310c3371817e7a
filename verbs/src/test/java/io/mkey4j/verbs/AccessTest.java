package io.mkey4j.verbs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import org.junit.jupiter.api.Test;

class AccessTest {
  @Test
  void remoteWritesAndAtomicsBringLocalWriteAndNothingElse() {
    assertThat(Access.REMOTE_WRITE).hasToString("LOCAL_WRITE+REMOTE_WRITE");
    assertThat(Access.REMOTE_ATOMIC).hasToString("LOCAL_WRITE+REMOTE_ATOMIC");
    assertThat(Access.REMOTE_READ).hasToString("REMOTE_READ");
    assertThat(Access.LOCAL_WRITE.isRemote()).isFalse();
  }

  @Test
  void equalRightsAreTheSameInstance() {
    assertThat(Access.REMOTE_WRITE.plus(Access.REMOTE_READ))
        .isSameAs(Access.REMOTE_READ_WRITE)
        .isSameAs(Access.fromVerbsFlags(6));
  }

  @Test
  void flagsThatAreNoRightsAreRefused() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Access.fromVerbsFlags(0x10))
        .withMessageContaining("0x10");
  }
}
