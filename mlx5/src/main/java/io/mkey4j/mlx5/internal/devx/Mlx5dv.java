package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.verbs.internal.ffi.Library;

/** The calls of libmlx5. Pointers are {@code long}s. */
public final class Mlx5dv {
  static final Library LIBRARY =
      new Library(
          "libmlx5.so.1",
          "install rdma-core's mlx5 provider (Debian and Ubuntu: ibverbs-providers; Red Hat:"
              + " libibverbs)",
          () -> Mlx5dv.class);

  private Mlx5dv() {}

  // A C bool is one byte.
  static native byte mlx5dv_is_supported(long device);

  static native long mlx5dv_open_device(long device, byte[] attributes);

  public static native int mlx5dv_init_obj(byte[] object, long type);

  static native int mlx5dv_devx_general_cmd(
      long context, byte[] in, long inSize, byte[] out, long outSize);

  static native long mlx5dv_devx_obj_create(
      long context, byte[] in, long inSize, byte[] out, long outSize);

  static native int mlx5dv_devx_obj_query(
      long object, byte[] in, long inSize, byte[] out, long outSize);

  static native int mlx5dv_devx_obj_destroy(long object);

  public static native long mlx5dv_create_qp(
      long context, byte[] attributes, byte[] directAttributes);

  public static native long mlx5dv_qp_ex_from_ibv_qp_ex(long qp);
}
