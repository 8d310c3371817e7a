package io.mkey4j.cli.internal.selftest;

import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;

/** A key to prove. It is the last thing that {@code make} puts on the workbench. */
public record Subject(String name, String feature, Function<Workbench, Offer> make) {
  public static List<Subject> all() {
    return Stream.concat(LibraryKeys.all().stream(), FirmwareKeys.all().stream()).toList();
  }
}
