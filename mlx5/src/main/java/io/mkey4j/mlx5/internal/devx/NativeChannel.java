package io.mkey4j.mlx5.internal.devx;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import java.nio.ByteBuffer;

/** The DevX channel of libmlx5. */
final class NativeChannel implements DevxChannel {
  private final VerbsPd pd;

  NativeChannel(VerbsPd pd) {
    this.pd = pd;
  }

  @Override
  public int pdn() {
    try (Memory out = new Memory(Mlx5Abi.PD_SIZE)) {
      out.clear();
      // Later versions of the struct are longer, but libmlx5 touches only the member asked for.
      ByteBuffer object = Structs.of(Mlx5Abi.OBJ_PD_OUT + Long.BYTES);
      object
          .putLong(Mlx5Abi.OBJ_PD_IN, pd.ibvPd())
          .putLong(Mlx5Abi.OBJ_PD_OUT, Pointer.nativeValue(out));
      pd.loss()
          .check(
              Mlx5dv.mlx5dv_init_obj(Structs.bytes(object), Mlx5Abi.OBJ_TYPE_PD),
              "mlx5dv_init_obj");
      return out.getInt(Mlx5Abi.PD_PDN);
    }
  }

  @Override
  public void general(byte[] in, byte[] out) {
    pd.loss()
        .check(
            Mlx5dv.mlx5dv_devx_general_cmd(pd.ibvContext(), in, in.length, out, out.length),
            "mlx5dv_devx_general_cmd");
  }

  @Override
  public Handle create(byte[] in, byte[] out) {
    long object = Mlx5dv.mlx5dv_devx_obj_create(pd.ibvContext(), in, in.length, out, out.length);
    if (object == 0) {
      throw pd.loss().failure("mlx5dv_devx_obj_create", Native.getLastError());
    }
    try {
      Handle handle = new DevxObject(pd, object);
      pd.made();
      return handle;
    } catch (Throwable e) {
      Mlx5dv.mlx5dv_devx_obj_destroy(object);
      throw e;
    }
  }

  @Override
  public void query(Handle object, byte[] in, byte[] out) {
    long pointer = ((DevxObject) object).pointer();
    pd.loss()
        .check(
            Mlx5dv.mlx5dv_devx_obj_query(pointer, in, in.length, out, out.length),
            "mlx5dv_devx_obj_query");
  }

  private record DevxObject(VerbsPd pd, long pointer) implements Handle {
    @Override
    public void destroy() {
      pd.freed(Mlx5dv.mlx5dv_devx_obj_destroy(pointer), "mlx5dv_devx_obj_destroy");
    }
  }
}
