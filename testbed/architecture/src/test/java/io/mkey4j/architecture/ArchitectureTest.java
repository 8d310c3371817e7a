package io.mkey4j.architecture;

import static io.mkey4j.architecture.Layout.*;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.Dependency;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaCodeUnit;
import com.tngtech.archunit.core.domain.JavaField;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.domain.JavaType;
import com.tngtech.archunit.core.domain.properties.HasModifiers;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiPredicate;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ArchitectureTest {
  private static final int MAX_FILES = 20;
  private static final JavaClasses MAIN =
      new ClassFileImporter()
          .withImportOption(
              location ->
                  !location.contains("/test-classes")
                      && !location.contains("/io/mkey4j/architecture/"))
          .importPackages("io.mkey4j");

  @Test
  void everyPackageIsListedAndEveryListedOneExists() {
    assertThat(MAIN.stream().map(Layout::packageOf).collect(toSet()))
        .containsExactlyInAnyOrderElementsOf(
            Stream.concat(API.stream(), INTERNAL.stream()).toList());
  }

  @Test
  void modulesDependOneWay() {
    forbid(
        (from, to) ->
            isOurs(to)
                && !sameModule(from, to)
                && !MODULES.get(moduleOf(from)).contains(moduleOf(to)));
  }

  // An API class may call internals, as its factories must, so the order covers internals alone.
  @Test
  void anInternalPackageUsesOnlyThoseBeforeIt() {
    forbid(
        (from, to) ->
            isInternal(from)
                && isInternal(to)
                && sameModule(from, to)
                && INTERNAL.indexOf(packageOf(to)) > INTERNAL.indexOf(packageOf(from)));
  }

  @Test
  void noInternalPackageIsLarge() {
    Map<String, Set<String>> files =
        MAIN.stream()
            .filter(Layout::isInternal)
            .collect(groupingBy(Layout::packageOf, mapping(Layout::fileOf, toSet())));
    // The compiler writes no class for a package-info without annotations.
    files.values().forEach(names -> names.add("package-info"));
    assertThat(files)
        .allSatisfy(
            (name, names) -> assertThat(names).as(name).hasSizeLessThanOrEqualTo(MAX_FILES));
  }

  @Test
  void noPublicSignatureNamesAnInternalOrJnaType() {
    assertThat(MAIN.stream().filter(type -> !isInternal(type) && isVisible(type)))
        .isNotEmpty()
        .allSatisfy(
            type ->
                assertThat(
                        signatureTypes(type)
                            .flatMap(each -> each.getAllInvolvedRawTypes().stream()))
                    .as(type.getName())
                    .noneMatch(used -> isInternal(used) || isJna(used)));
  }

  @Test
  void onlyBindingsUseJna() {
    List<String> bindings =
        Stream.concat(
                internal("verbs", "ffi os numa ibv qp"),
                Stream.of("mlx5.internal.devx", "mlx5.internal.umr", "gpu.internal.driver"))
            .toList();
    forbid(
        (from, to) ->
            isJna(to)
                && !bindings.contains(packageOf(from))
                && !from.getName().equals("io.mkey4j.gpu.internal.memory.Copy"));
  }

  @Test
  void theSimulatorSharesNoOffsetWithTheEncoder() {
    forbid(
        (from, to) ->
            moduleOf(from).equals("sim")
                && moduleOf(to).equals("mlx5")
                && !List.of("DevxChannel", "UmrQueue").contains(fileOf(to)));
  }

  @Test
  void otherModulesSeeOnlyTheSharedPackagesOfKsm() {
    List<String> shared = internal("ksm", "lifecycle settings observe spi entries lease").toList();
    forbid(
        (from, to) ->
            isInternal(to)
                && moduleOf(to).equals("ksm")
                && !sameModule(from, to)
                && !shared.contains(packageOf(to)));
  }

  @Test
  void theAdaptersUseOnlyThePublicApi() {
    List<String> adapters = List.of("netty", "arrow", "spark", "micrometer");
    forbid(
        (from, to) -> adapters.contains(moduleOf(from)) && isInternal(to) && !sameModule(from, to));
  }

  @Test
  void ofTheToolOnlyTheSelftestUsesRawKeysAndQueuePairs() {
    forbid(
        (from, to) ->
            moduleOf(from).equals("cli")
                && !packageOf(from).equals("cli.internal.selftest")
                && (moduleOf(to).equals("mlx5") || packageOf(to).equals("verbs.internal.qp")));
  }

  @Test
  void staticFieldsAreFinal() {
    assertThat(
            MAIN.stream()
                .flatMap(type -> type.getFields().stream())
                .filter(
                    field ->
                        field.getModifiers().contains(JavaModifier.STATIC)
                            && !field.getModifiers().contains(JavaModifier.FINAL))
                .map(field -> fileOf(field.getOwner()) + "." + field.getName()))
        .containsExactlyInAnyOrder(
            "Library.jnaProblem",
            "Libc.pageSize",
            "Reaper.newest",
            "Reaper.thread",
            "Reaper.nextStart");
  }

  private static void forbid(BiPredicate<JavaClass, JavaClass> wrong) {
    assertThat(
            MAIN.stream()
                .flatMap(type -> type.getDirectDependenciesFromSelf().stream())
                .filter(
                    use ->
                        wrong.test(
                            use.getOriginClass(), use.getTargetClass().getBaseComponentType()))
                .map(Dependency::getDescription))
        .isEmpty();
  }

  private static boolean sameModule(JavaClass one, JavaClass other) {
    return moduleOf(one).equals(moduleOf(other));
  }

  private static boolean isVisible(HasModifiers declared) {
    return declared.getModifiers().contains(JavaModifier.PUBLIC)
        || declared.getModifiers().contains(JavaModifier.PROTECTED);
  }

  private static Stream<JavaType> signatureTypes(JavaClass type) {
    List<JavaType> types = new ArrayList<>(type.getInterfaces());
    type.getSuperclass().ifPresent(types::add);
    type.getFields().stream()
        .filter(ArchitectureTest::isVisible)
        .map(JavaField::getType)
        .forEach(types::add);
    for (JavaCodeUnit unit : type.getCodeUnits()) {
      if (isVisible(unit)) {
        types.add(unit.getReturnType());
        types.addAll(unit.getParameterTypes());
        types.addAll(unit.getExceptionTypes());
      }
    }
    return types.stream();
  }
}
