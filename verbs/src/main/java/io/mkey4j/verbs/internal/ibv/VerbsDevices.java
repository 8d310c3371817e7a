package io.mkey4j.verbs.internal.ibv;

import com.sun.jna.Native;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Function;
import java.util.stream.IntStream;

/** Lists and opens the devices that libibverbs knows. */
public final class VerbsDevices {
  /**
   * A device.
   *
   * @param node the character device through which it is opened
   */
  public record Listed(String name, Path node) {}

  private VerbsDevices() {}

  public static List<Listed> list() {
    return withDevices(devices -> devices.stream().map(VerbsDevices::listed).toList());
  }

  /**
   * Opens a device and allocates a PD on it.
   *
   * @param preferred opens a {@code struct ibv_device *} in a provider's own way, or gives 0 to
   *     leave it to plain verbs
   */
  public static Pd open(String name, java.util.function.LongUnaryOperator preferred) {
    long context =
        withDevices(
            devices -> {
              long device =
                  devices.stream()
                      .filter(each -> nameOf(each).equals(name))
                      .findFirst()
                      .orElseThrow(
                          () ->
                              new RdmaException(
                                  RdmaException.Reason.NO_SUCH_DEVICE, name + " has disappeared"));
              long opened = preferred.applyAsLong(device);
              return opened != 0
                  ? opened
                  : Ibv.made(Ibv.ibv_open_device(device), "ibv_open_device");
            });
    return VerbsPd.allocate(context);
  }

  static String nameOf(long device) {
    return Structs.stringAt(device + VerbsAbi.DEVICE_NAME);
  }

  private static Listed listed(long device) {
    return new Listed(
        nameOf(device),
        Path.of("/dev/infiniband", Structs.stringAt(device + VerbsAbi.DEVICE_DEV_NAME)));
  }

  private static <T> T withDevices(Function<List<Long>, T> action) {
    Ibv.LIBRARY.require();
    int[] count = new int[1];
    long list = Ibv.ibv_get_device_list(count);
    if (list == 0) {
      throw listingFailure(Native.getLastError());
    }
    try {
      return action.apply(
          IntStream.range(0, count[0])
              .mapToObj(i -> Structs.pointerAt(list + (long) i * Long.BYTES))
              .toList());
    } finally {
      Ibv.ibv_free_device_list(list);
    }
  }

  private static RdmaException listingFailure(int errno) {
    RdmaException failure =
        Errno.failure(RdmaException.Reason.UNAVAILABLE, "ibv_get_device_list", errno);
    if (errno != LibcAbi.ENOSYS) {
      return failure;
    }
    return Errno.explained(
        failure,
        failure.reason(),
        "the kernel offers no RDMA support ("
            + failure.getMessage()
            + "): load ib_uverbs and the card's driver (modprobe -a ib_uverbs mlx5_ib), and make"
            + " sure that /sys is mounted");
  }
}
