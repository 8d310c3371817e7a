package io.mkey4j.compat;

import static java.util.stream.Collectors.joining;

import japicmp.cmp.JApiCmpArchive;
import japicmp.cmp.JarArchiveComparator;
import japicmp.cmp.JarArchiveComparatorOptions;
import japicmp.config.Options;
import japicmp.model.JApiBehavior;
import japicmp.model.JApiChangeStatus;
import japicmp.model.JApiClass;
import japicmp.model.JApiCompatibility;
import japicmp.model.JApiCompatibilityChange;
import japicmp.model.JApiCompatibilityChangeType;
import japicmp.model.JApiMethod;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import javassist.CtClass;

/**
 * Lists what japicmp finds broken for a caller. Its arguments are the release's jars and their
 * class path, the same two of this build, and the file for the breaks.
 */
public final class CompareApi {
  // These break only a class that implements the interface, and ours are for calling.
  private static final Set<JApiCompatibilityChangeType> OF_IMPLEMENTERS =
      Set.of(
          JApiCompatibilityChangeType.METHOD_ADDED_TO_INTERFACE,
          JApiCompatibilityChangeType.METHOD_ABSTRACT_ADDED_IN_IMPLEMENTED_INTERFACE,
          JApiCompatibilityChangeType.METHOD_NOW_ABSTRACT,
          JApiCompatibilityChangeType.METHOD_ABSTRACT_NOW_DEFAULT,
          JApiCompatibilityChangeType.METHOD_NEW_DEFAULT);

  private final JApiClass type;
  private final List<String> breaks = new ArrayList<>();

  private CompareApi(JApiClass type) {
    this.type = type;
  }

  public static void main(String[] arguments) throws IOException {
    Options publicPackages = Options.newDefault();
    publicPackages.addExcludeFromArgument(Optional.of("*.internal"), false);
    JarArchiveComparatorOptions options = JarArchiveComparatorOptions.of(publicPackages);
    options.setClassPathMode(JarArchiveComparatorOptions.ClassPathMode.TWO_SEPARATE_CLASSPATHS);
    options.setOldClassPath(entries(arguments[0] + ":" + arguments[1]));
    options.setNewClassPath(entries(arguments[2] + ":" + arguments[3]));
    List<JApiClass> types =
        new JarArchiveComparator(options)
            .compare(jars(arguments[0]), jars(arguments[2])).stream()
                .filter(type -> type.getChangeStatus() != JApiChangeStatus.NEW)
                .toList();
    if (types.isEmpty()) {
      throw new AssertionError("no public class is in " + arguments[0]);
    }
    Files.write(
        Path.of(arguments[4]),
        types.stream().flatMap(type -> new CompareApi(type).find().stream()).toList());
  }

  private List<String> find() {
    String name = simple(type.getFullyQualifiedName());
    add(name, type);
    if (type.getChangeStatus() == JApiChangeStatus.REMOVED) {
      return breaks;
    }
    add(name, type.getSuperclass());
    type.getInterfaces().forEach(each -> add(name, each));
    type.getGenericTemplates().forEach(each -> add(name, each));
    type.getFields().forEach(field -> add(name + "." + field.getName(), field));
    type.getConstructors().forEach(constructor -> addWithParts(name, constructor));
    type.getMethods().forEach(method -> addWithParts(name + "." + method.getName(), method));
    return breaks;
  }

  private void addWithParts(String name, JApiBehavior member) {
    String signature =
        member.getParameters().stream()
            .map(parameter -> simple(parameter.getType()))
            .collect(joining(", ", name + "(", ")"));
    add(signature, member);
    member.getParameters().forEach(each -> add(signature, each));
    member.getGenericTemplates().forEach(each -> add(signature, each));
    if (member instanceof JApiMethod method) {
      add(signature, method.getReturnType());
    }
  }

  private void add(String name, JApiCompatibility element) {
    boolean inInterface = type.getOldClass().filter(CtClass::isInterface).isPresent();
    for (JApiCompatibilityChange change : element.getCompatibilityChanges()) {
      boolean compatible = change.isBinaryCompatible() && change.isSourceCompatible();
      if (!compatible && !(inInterface && OF_IMPLEMENTERS.contains(change.getType()))) {
        breaks.add(name + "\t" + change.getType());
      }
    }
  }

  private static String simple(String className) {
    return className.substring(className.lastIndexOf('.') + 1).replace('$', '.');
  }

  private static List<JApiCmpArchive> jars(String path) {
    return entries(path).stream().map(jar -> new JApiCmpArchive(new File(jar), "n.a.")).toList();
  }

  private static List<String> entries(String path) {
    return List.of(path.split(":", -1));
  }
}
