package io.mkey4j.cli.internal.selftest;

import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;

/** A key to prove. It is the last thing that {@code make} puts in the fixture. */
public record KeyCase(String name, String feature, Function<CheckFixture, Offer> make) {
  public static List<KeyCase> all() {
    return Stream.concat(LibraryKeys.all().stream(), FirmwareKeys.all().stream()).toList();
  }
}
