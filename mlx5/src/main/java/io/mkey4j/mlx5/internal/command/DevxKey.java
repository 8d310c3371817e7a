package io.mkey4j.mlx5.internal.command;

/**
 * A key that firmware made. Its owner destroys it exactly once, before the keys under it.
 *
 * @param value both its lkey and its rkey
 */
public record DevxKey(int value, DevxChannel.Handle handle) {
  public void destroy() {
    handle.destroy();
  }
}
