package io.mkey4j.verbs.internal.ibv;

import com.sun.jna.Native;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.os.Errno;

/** The calls of libibverbs that every supported version exports. Pointers are {@code long}s. */
public final class Ibv {
  public static final Library LIBRARY =
      new Library(
          "libibverbs.so.1",
          "install rdma-core 28 or later (Debian and Ubuntu: libibverbs1 and ibverbs-providers; Red"
              + " Hat: libibverbs)",
          () -> Ibv.class);

  private Ibv() {}

  static native long ibv_get_device_list(int[] count);

  static native void ibv_free_device_list(long list);

  static native long ibv_open_device(long device);

  static native int ibv_close_device(long context);

  static native int ibv_query_device(long context, byte[] attributes);

  public static native int ibv_query_port(long context, byte port, byte[] attributes);

  public static native int ibv_query_gid(long context, byte port, int index, byte[] gid);

  public static native int ibv_query_pkey(long context, byte port, int index, byte[] pkey);

  static native long ibv_alloc_pd(long context);

  public static native int ibv_dealloc_pd(long pd);

  static native long ibv_reg_mr_iova2(long pd, long address, long length, long iova, int access);

  static native int ibv_dereg_mr(long mr);

  public static native long ibv_create_cq(
      long context, int entries, long user, long channel, int vector);

  public static native int ibv_destroy_cq(long cq);

  public static native long ibv_create_comp_channel(long context);

  public static native int ibv_destroy_comp_channel(long channel);

  public static native int ibv_get_cq_event(long channel, long[] cq, long[] user);

  public static native void ibv_ack_cq_events(long cq, int count);

  public static native long ibv_create_qp(long pd, byte[] attributes);

  public static native long ibv_qp_to_qp_ex(long qp);

  public static native int ibv_modify_qp(long qp, byte[] attributes, int mask);

  public static native int ibv_query_qp(long qp, byte[] attributes, int mask, byte[] initial);

  public static native int ibv_destroy_qp(long qp);

  /** The result of a call that fails with null and errno. */
  public static long made(long pointer, String call) {
    if (pointer == 0) {
      throw Errno.failure(call, Native.getLastError());
    }
    return pointer;
  }

  /** Checks a call that returns its errno. */
  public static void check(int errno, String call) {
    if (errno != 0) {
      throw Errno.failure(call, errno);
    }
  }
}
