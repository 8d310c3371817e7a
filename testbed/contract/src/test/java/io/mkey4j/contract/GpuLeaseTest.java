package io.mkey4j.contract;

import io.mkey4j.contract.Sources.Kind;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;

@Tag("gpu")
class GpuLeaseTest extends LeaseContract {
  @Override
  Stream<Kind> kinds() {
    return Stream.of(Kind.GPU);
  }
}
