package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import java.util.List;
import java.util.function.Consumer;

/** A lease, as a source of a gathered key's pieces. */
public interface PieceSource {
  /**
   * Adds the entries for some of its bytes.
   *
   * @param enter is given what the key must close with, before any entry is added
   * @throws IllegalArgumentException if it is of another domain, or lacks a right
   */
  void addEntries(
      Resource domain,
      Piece piece,
      Access access,
      Consumer<Resource> enter,
      List<KeyLayout.Entry> entries);
}
