package io.mkey4j.mlx5.internal.command;

/**
 * The second seam: firmware commands as bytes. Safe across threads. A refusal is {@code
 * Errno.failure}; with {@code EREMOTEIO}, {@code out} then holds firmware's status and syndrome.
 */
public interface DevxChannel {
  /** A PD that brings its own channel, in place of libmlx5's. */
  interface Source {
    /** The channel. As on a real context, having one does not prove that DevX works. */
    DevxChannel devx();
  }

  /** An object that firmware made. Its owner destroys it exactly once. */
  interface Handle {
    /** {@code mlx5dv_devx_obj_destroy}. */
    void destroy();
  }

  /** The number by which commands name the PD. */
  int pdn();

  /** {@code mlx5dv_devx_general_cmd}. */
  void general(byte[] in, byte[] out);

  /** {@code mlx5dv_devx_obj_create}. */
  Handle create(byte[] in, byte[] out);

  /** {@code mlx5dv_devx_obj_query}, of a live object that this channel made. */
  void query(Handle object, byte[] in, byte[] out);
}
