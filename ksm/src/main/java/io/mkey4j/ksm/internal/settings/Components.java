package io.mkey4j.ksm.internal.settings;

import java.util.List;
import java.util.ServiceConfigurationError;
import java.util.ServiceLoader;

/** Finds the modules above {@code ksm}, also in a jar whose service files were lost in shading. */
public final class Components {
  private static final String GPU = "io.mkey4j.gpu.internal.bridge.GpuComponent";
  private static final List<Component> ALL = find();

  private Components() {}

  public static List<Component> all() {
    return ALL;
  }

  private static List<Component> find() {
    ClassLoader loader = Component.class.getClassLoader();
    try {
      List<Component> listed =
          ServiceLoader.load(Component.class, loader).stream()
              .map(ServiceLoader.Provider::get)
              .toList();
      if (!listed.isEmpty()) {
        return listed;
      }
    } catch (ServiceConfigurationError | LinkageError anotherCopysOrUnrelocated) {
      // The class may be there all the same.
    }
    try {
      return List.of(
          Class.forName(GPU, true, loader)
              .asSubclass(Component.class)
              .getConstructor()
              .newInstance());
    } catch (ReflectiveOperationException | ClassCastException | LinkageError absent) {
      return List.of();
    }
  }
}
