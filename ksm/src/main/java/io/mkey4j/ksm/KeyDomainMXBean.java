package io.mkey4j.ksm;

import java.util.List;
import java.util.Map;

/**
 * An open domain in the platform's MBean server, as {@code
 * io.mkey4j:type=KeyDomain,device=NAME,id=ID}. It shows no key, and changes nothing.
 */
public interface KeyDomainMXBean {
  /** A limit of the process. Its size and room are {@code Long.MAX_VALUE} if there is none. */
  record Limit(String name, long size, long held, long room) {}

  /** A call that is waiting. */
  record Call(String kind, String subject, long bytes, long ageMillis, String thread) {}

  /** The device's name. */
  String getDevice();

  /** As {@link DomainStats#pinnedBytes}. */
  long getPinnedBytes();

  /** As {@link DomainStats#regions}. */
  long getRegions();

  /** As {@link DomainStats#keys}. */
  long getKeys();

  /** As {@link DomainStats#budget}. */
  List<Limit> getBudget();

  /** The ten largest of each kind, largest first, and one more for the rest of that kind. */
  List<Holder> getHolders();

  /** The twenty oldest, oldest first. */
  List<Call> getCalls();

  /** Those that have happened, by name. */
  Map<String, Long> getFallbacks();

  /** As {@link KeyDomain#dump}. */
  String dump();
}
