package io.mkey4j.gpu.internal.driver;

import io.mkey4j.gpu.Vendor;
import java.util.List;

/**
 * What a vendor's library is called, and must hold.
 *
 * @param sonames newest first
 * @param remedy how to get the library and a device
 */
record Binding(Vendor vendor, List<String> sonames, List<String> required, String remedy) {
  /** Describes a library whose required symbols are separated by white space. */
  static Binding of(Vendor vendor, List<String> sonames, String required, String remedy) {
    return new Binding(vendor, sonames, List.of(required.strip().split("\\s+")), remedy);
  }
}
