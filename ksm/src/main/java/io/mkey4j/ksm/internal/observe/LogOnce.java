package io.mkey4j.ksm.internal.observe;

import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.regex.Pattern;

/**
 * Tells which lines are news, so that a cause that comes again is logged once. Safe across threads.
 */
public final class LogOnce {
  private static final int REMEMBERED = 256;
  // Addresses, sizes and counts, but not the codes that tell causes apart.
  private static final Pattern FIGURE =
      Pattern.compile("(?<!errno |status )\\b(0x\\p{XDigit}+|\\d+)");
  private static final Map<Object, LogOnce> SHARED = new WeakHashMap<>();

  // The line that came last is last.
  private final Set<String> seen = new LinkedHashSet<>();
  private boolean muted;

  /** The one for all who use {@code subject}, such as the key domains on a PD. */
  public static synchronized LogOnce about(Object subject) {
    return SHARED.computeIfAbsent(subject, unused -> new LogOnce());
  }

  /** False if this line has lately been given, even with other figures. */
  public synchronized boolean isNews(String line) {
    // The very same line is the usual case, and needs no pattern.
    return !muted && remember(line) && remember("like " + FIGURE.matcher(line).replaceAll(""));
  }

  /** From now on nothing is news. */
  public synchronized void mute() {
    muted = true;
  }

  private boolean remember(String text) {
    boolean known = seen.remove(text);
    seen.add(text);
    if (seen.size() > REMEMBERED) {
      seen.remove(seen.iterator().next());
    }
    return !known;
  }
}
