package io.mkey4j.gpu.internal.memory;

import io.mkey4j.gpu.NearbyCard;
import io.mkey4j.gpu.NearbyCard.Distance;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Ranks RDMA devices by their PCI distance from a GPU. */
public final class Topology {
  private static final Pattern ROOT = Pattern.compile("pci\\p{XDigit}{4,}:\\p{XDigit}{2}");
  private static final Pattern FUNCTION =
      Pattern.compile("\\p{XDigit}{4,}:\\p{XDigit}{2}:\\p{XDigit}{2}\\.[0-7]");

  private record Card(String device, Distance distance, int hops) implements NearbyCard {
    @Override
    public String toString() {
      return device + " (" + distance + ")";
    }
  }

  /**
   * Where a device sits.
   *
   * @param chain its host bridge, root port, two ports per switch and itself; empty if not on PCI
   * @param node its NUMA node; -1 on a machine that shows none
   */
  private record Place(List<String> chain, String node) {}

  private Topology() {}

  /**
   * Every RDMA device, nearest first, then by fewest hops and by name.
   *
   * @param gpuPciAddress such as {@code 0000:3b:00.0}; empty if unknown
   */
  public static List<NearbyCard> rank(Path sysfsRoot, String gpuPciAddress) {
    String address = gpuPciAddress.toLowerCase(Locale.ROOT);
    Place gpu =
        FUNCTION.matcher(address).matches()
            ? place(sysfsRoot.resolve("bus/pci/devices").resolve(address))
            : new Place(List.of(), "-1");
    try (Stream<Path> cards = Files.list(sysfsRoot.resolve("class/infiniband"))) {
      return cards
          .map(card -> measure(card.getFileName().toString(), gpu, place(card.resolve("device"))))
          .sorted(
              Comparator.comparing(Card::distance)
                  .thenComparingInt(Card::hops)
                  .thenComparing(Card::device))
          .map(NearbyCard.class::cast)
          .toList();
    } catch (NoSuchFileException noRdma) {
      return List.of();
    } catch (IOException e) {
      throw new UncheckedIOException("cannot list the RDMA devices under " + sysfsRoot, e);
    }
  }

  private static Card measure(String name, Place gpu, Place card) {
    List<String> a = gpu.chain();
    List<String> b = card.chain();
    if (a.isEmpty() || b.isEmpty()) {
      return new Card(name, Distance.UNKNOWN, 0);
    }
    int shared = 0;
    while (shared < Math.min(a.size(), b.size()) && a.get(shared).equals(b.get(shared))) {
      shared++;
    }
    int hops = a.size() + b.size() - 2 * shared;
    if (shared >= 2) {
      // Below one root port. Under a single switch, each has only a port and itself left.
      boolean oneSwitch = Math.max(a.size(), b.size()) - shared <= 2;
      return new Card(name, oneSwitch ? Distance.SWITCH : Distance.SWITCHES, hops);
    }
    boolean oneNode = shared == 1 || gpu.node().equals(card.node());
    return new Card(name, oneNode ? Distance.HOST_BRIDGE : Distance.SYSTEM, hops);
  }

  private static Place place(Path link) {
    List<String> chain = new ArrayList<>();
    String node = "-1";
    try {
      Path real = link.toRealPath();
      Path folder = real.getRoot();
      for (Path part : real) {
        folder = folder == null ? part : folder.resolve(part);
        String name = part.toString();
        if (ROOT.matcher(name).matches() || FUNCTION.matcher(name).matches()) {
          chain.add(name);
          // A sub-function has no node of its own, so the nearest one above it counts.
          Path file = folder.resolve("numa_node");
          node = Files.exists(file) ? Files.readString(file).strip() : node;
        }
      }
    } catch (IOException absent) {
      chain.clear();
    }
    return new Place(chain, node);
  }
}
