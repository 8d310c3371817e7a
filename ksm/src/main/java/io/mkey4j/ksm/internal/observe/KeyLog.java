package io.mkey4j.ksm.internal.observe;

import io.mkey4j.ksm.Plan;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Iovas;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The trace of every registration and key list. With trace off, nothing here allocates. */
public final class KeyLog {
  private static final Logger LOG = LoggerFactory.getLogger("io.mkey4j.keys");

  private KeyLog() {}

  /** The line that opens every registration and every key list. */
  public static void key(
      String device, @Nullable String reason, long address, long length, long iova) {
    if (LOG.isTraceEnabled()) {
      LOG.trace(
          "device={} reason={} address=0x{} length={} iova={}",
          device,
          field(reason),
          Long.toHexString(address),
          length,
          Iovas.shown(iova));
    }
  }

  public static void entries(KeyLayout layout, boolean showKeys) {
    if (LOG.isTraceEnabled()) {
      int index = 0;
      for (KeyLayout.Entry entry : layout.entries()) {
        LOG.trace(
            "  entry={} at=0x{} bytes={} lkey={}",
            index++,
            Long.toHexString(entry.address()),
            entry.bytes(),
            keyText(entry.lkey(), showKeys));
      }
    }
  }

  public static void created(
      String device, KeyLayout layout, Access access, int key, boolean showKeys) {
    if (LOG.isTraceEnabled()) {
      LOG.trace(
          "  created on {}: mode={} window={}+{} entries={} entity_size={} access={} key={}",
          device,
          layout.mode(),
          showKeys ? "0x" + Long.toHexString(layout.start()) : Iovas.shown(layout.start()),
          layout.length(),
          layout.entries().size(),
          layout.entitySize(),
          access,
          keyText(key, showKeys));
    }
  }

  public static void bound(
      String device, KeyLayout.Entry entry, long iova, Access access, int key, boolean showKeys) {
    if (LOG.isTraceEnabled()) {
      KeyLayout layout = new KeyLayout(iova, entry.bytes(), 0, List.of(entry));
      entries(layout, showKeys);
      created(device, layout, access, key, showKeys);
    }
  }

  public static void registered(
      String device,
      Plan.Strategy strategy,
      int regions,
      Access access,
      int lkey,
      boolean showKeys) {
    if (LOG.isTraceEnabled()) {
      LOG.trace(
          "  registered on {}: strategy={} regions={} access={} lkey={}",
          device,
          strategy,
          regions,
          access,
          keyText(lkey, showKeys));
    }
  }

  public static void refused(String device, RuntimeException failure) {
    LOG.debug("  refused on {}: {}", device, failure.getMessage());
  }

  /** A caller's text as one field of one line: whatever could split it is percent-encoded. */
  public static String field(@Nullable String text) {
    if (text == null || text.isEmpty()) {
      return "none";
    }
    StringBuilder field = new StringBuilder();
    text.codePoints()
        .forEach(
            c -> {
              if (Character.isLetterOrDigit(c)
                  || (c > ' ' && c < 0x7f && "=%\"\\".indexOf(c) < 0)) {
                field.appendCodePoint(c);
              } else {
                field.append(
                    HexFormat.of()
                        .withPrefix("%")
                        .withUpperCase()
                        .formatHex(Character.toString(c).getBytes(StandardCharsets.UTF_8)));
              }
            });
    return field.toString();
  }

  private static String keyText(int key, boolean shown) {
    return shown ? "0x" + Integer.toHexString(key) : "***";
  }
}
