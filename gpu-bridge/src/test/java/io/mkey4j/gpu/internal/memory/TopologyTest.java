package io.mkey4j.gpu.internal.memory;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.gpu.NearbyCard;
import io.mkey4j.gpu.NearbyCard.Distance;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TopologyTest {
  private static final String GPU = "0000:3b:00.0";
  private static final String TOP_SWITCH = "pci0000:30/0000:30:01.0/0000:31:00.0/";
  private static final String GPU_SWITCH = TOP_SWITCH + "0000:32:00.0/0000:33:00.0/";

  @TempDir Path sys;

  private Path device(String path, int node) throws IOException {
    Path folder = Files.createDirectories(sys.resolve("devices/" + path));
    Files.writeString(folder.resolve("numa_node"), node + "\n");
    return folder;
  }

  private void gpu(int node) throws IOException {
    Path links = Files.createDirectories(sys.resolve("bus/pci/devices"));
    Files.createSymbolicLink(links.resolve(GPU), device(GPU_SWITCH + "0000:34:00.0/" + GPU, node));
  }

  private Path card(String name) throws IOException {
    return Files.createDirectories(sys.resolve("class/infiniband/" + name));
  }

  private void card(String name, Path device) throws IOException {
    Files.createSymbolicLink(card(name).resolve("device"), device);
  }

  private List<String> ranked(String gpu) {
    return Topology.rank(sys, gpu).stream().map(c -> c.device() + " " + c.distance()).toList();
  }

  @Test
  void nearestCardComesFirst() throws IOException {
    gpu(0);
    card("a_soft");
    card("b_far", device("pci0000:80/0000:80:01.0/0000:81:00.0", 1));
    card("c_node", device("pci0000:10/0000:10:01.0/0000:11:00.0", 0));
    card("d_root", device("pci0000:30/0000:30:02.0/0000:50:00.0", 0));
    card("e_switches", device(TOP_SWITCH + "0000:32:01.0/0000:40:00.0", 0));
    card("f_switch", device(GPU_SWITCH + "0000:34:01.0/0000:3c:00.0", 0));

    assertThat(ranked(GPU))
        .containsExactly(
            "f_switch SWITCH",
            "e_switches SWITCHES",
            "d_root HOST_BRIDGE",
            "c_node HOST_BRIDGE",
            "b_far SYSTEM",
            "a_soft UNKNOWN");
  }

  @Test
  void subFunctionIsWhereItsParentIs() throws IOException {
    gpu(1);
    Path parent = device("pci0000:80/0000:80:01.0/0000:81:00.0", 1);
    card("mlx5_2", Files.createDirectory(parent.resolve("mlx5_core.sf.2")));
    card("mlx5_0", parent);

    assertThat(ranked("0000:3B:00.0")).containsExactly("mlx5_0 HOST_BRIDGE", "mlx5_2 HOST_BRIDGE");
  }

  @Test
  void machineWithoutNumaIsOneNode() throws IOException {
    gpu(-1);
    card("mlx5_0", device("pci0000:80/0000:80:01.0/0000:81:00.0", -1));

    assertThat(ranked(GPU)).containsExactly("mlx5_0 HOST_BRIDGE");
  }

  @Test
  void unknownGpuStillListsEveryCard() throws IOException {
    gpu(0);
    card("mlx5_0", device(GPU_SWITCH + "0000:34:01.0/0000:3c:00.0", 0));

    for (String address : List.of("", "0000:99:00.0", "not an address")) {
      assertThat(Topology.rank(sys, address))
          .extracting(NearbyCard::distance)
          .containsExactly(Distance.UNKNOWN);
    }
  }

  @Test
  void machineWithoutRdmaHasNoCards() throws IOException {
    gpu(0);

    assertThat(ranked(GPU)).isEmpty();
  }
}
