package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.mlx5.internal.command.Firmware;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.VerbsDevices;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;

/** Opens devices with DevX where they have it, and finds a PD's command channel. */
public final class Mlx5 {
  private Mlx5() {}

  /**
   * Opens any verbs device and allocates a PD.
   *
   * @param devx whether to ask an mlx5 device for DevX first; if it refuses, plain verbs serve
   */
  public static Pd open(String device, boolean devx) {
    Pd pd = VerbsDevices.open(device, pointer -> devx ? openWithDevx(pointer) : 0);
    try {
      adoptOrdering(pd);
      return pd;
    } catch (Throwable e) {
      Teardown.undo(e, pd::close);
      throw e;
    }
  }

  /**
   * Makes a PD relax every region if its firmware takes no others, and says whether it does. A
   * context without DevX answers the query too.
   */
  public static boolean adoptOrdering(Pd pd) {
    boolean relaxedOnly;
    try {
      relaxedOnly = Capabilities.relaxedOnly(new Firmware(channel(pd)));
    } catch (RdmaException e) {
      if (e.isShortage()) {
        throw e;
      }
      // It is no such firmware.

      return false;
    }
    if (relaxedOnly) {
      pd.relaxEveryRegion();
    }
    return relaxedOnly;
  }

  /** The library, for reports. */
  public static Library library() {
    return Mlx5dv.LIBRARY;
  }

  static DevxChannel channel(Pd pd) {
    if (pd instanceof DevxChannel.Source source) {
      return source.devx();
    }
    Mlx5dv.LIBRARY.require();
    if (pd instanceof VerbsPd verbs && Mlx5dv.mlx5dv_is_supported(verbs.device()) != 0) {
      return new NativeChannel(verbs);
    }
    throw new RdmaException(
        RdmaException.Reason.UNSUPPORTED, pd.deviceName() + " is not an mlx5 device");
  }

  private static long openWithDevx(long device) {
    if (Mlx5dv.LIBRARY.problem().isPresent() || Mlx5dv.mlx5dv_is_supported(device) == 0) {
      return 0;
    }
    ByteBuffer attributes = Structs.of(Mlx5Abi.CONTEXT_ATTR_SIZE);
    attributes.putInt(Mlx5Abi.CONTEXT_ATTR_FLAGS, Mlx5Abi.CONTEXT_FLAGS_DEVX);
    return Mlx5dv.mlx5dv_open_device(device, Structs.bytes(attributes));
  }
}
