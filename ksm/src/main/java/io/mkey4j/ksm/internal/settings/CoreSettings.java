package io.mkey4j.ksm.internal.settings;

import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.internal.seam.PathOptions;
import java.util.List;

/** The settings of the {@code ksm} module and those below it. */
public final class CoreSettings {
  public static final Setting<String> DEVICE =
      new Setting<>(
          "verbs.device",
          Values::parseName,
          "auto",
          "The device to open when none is named, by name or IP address, or sim for the simulator;"
              + " auto prefers one that can connect.");

  private static final Setting<OptionalNumber> GID_INDEX =
      new Setting<>(
          "verbs.gid_index",
          text -> OptionalNumber.parse(text, 0, PathOptions.MAX_BYTE, false),
          "auto",
          "The GID that connections use; auto prefers a routable one of RoCE v2.");

  private static final Setting<OptionalNumber> PKEY =
      new Setting<>(
          "verbs.pkey",
          text -> OptionalNumber.parse(text, 1, PathOptions.MAX_PKEY, true),
          "auto",
          "The InfiniBand partition of connections, such as 0x8002; auto is the first with full"
              + " membership.");

  private static final Setting<OptionalNumber> SERVICE_LEVEL =
      new Setting<>(
          "verbs.service_level",
          text -> OptionalNumber.parse(text, 0, PathOptions.MAX_SERVICE_LEVEL, false),
          "auto",
          "The service level of connections; auto is 0.");

  private static final Setting<OptionalNumber> TRAFFIC_CLASS =
      new Setting<>(
          "verbs.traffic_class",
          text -> OptionalNumber.parse(text, 0, PathOptions.MAX_BYTE, false),
          "auto",
          "The traffic class of connections; with RoCE v2 auto is the port's own, or else 106.");

  private static final Setting<OptionalNumber> ACK_TIMEOUT =
      new Setting<>(
          "verbs.ack_timeout_ms",
          text -> OptionalNumber.parse(text, 1, PathOptions.MAX_ACK_MILLIS, false),
          "auto",
          "How long each try of a request waits for the peer at least; auto is 1000.");

  private static final Setting<OptionalNumber> RETRIES =
      new Setting<>(
          "verbs.retries",
          text -> OptionalNumber.parse(text, 0, PathOptions.MAX_RETRIES, false),
          "auto",
          "How often a request is tried again; auto is 7.");
  public static final Setting<Boolean> SHOW_KEYS =
      new Setting<>(
          "log.show_keys",
          Values::parseBoolean,
          "no",
          "Show key values in logs. Whoever can reach the card can use a key.");
  public static final Setting<Boolean> LEAK_SITES =
      new Setting<>(
          "log.leak_sites",
          Values::parseBoolean,
          "no",
          "Record where each registration, lease or buffer is made, for the report of one that is"
              + " never closed.");
  public static final Setting<Ternary> DEVX =
      new Setting<>(
          "mlx5.devx",
          Values::parseTernary,
          "try",
          "Use DevX for indirect keys; with yes, a device without it does not open.");
  public static final Setting<Boolean> DIRECT_RINGS =
      new Setting<>(
          "mlx5.direct_rings",
          Values::parseBoolean,
          "yes",
          "On x86-64, bind pooled keys by writing the card's rings, if a trial passes; otherwise"
              + " libmlx5 posts them.");
  public static final Setting<Long> PREFAULT_THRESHOLD =
      new Setting<>(
          "ksm.prefault_threshold",
          Values::parseSize,
          "32m",
          "From this size up, absent pages are faulted in by several threads.");
  public static final Setting<Long> THRESHOLD =
      new Setting<>(
              "ksm.threshold",
              Values::parseSize,
              "256m",
              "From this size up, a range is registered as chunks under one KSM key.")
          .formerly("ib_reg_mt_thresh");
  public static final Setting<Long> CHUNK_SIZE =
      new Setting<>(
              "ksm.chunk_size",
              CoreSettings::chunkSize,
              "64m",
              "The size of a chunk, a power of two; it doubles until the list fits the device.")
          .formerly("ib_reg_mt_chunk");
  public static final Setting<Integer> THREADS =
      new Setting<>(
          "ksm.threads",
          CoreSettings::threads,
          "auto",
          "Threads for one registration, the caller's included; auto is one per processor, up to"
              + " 16.");

  public static final Setting<Boolean> HUGE_PAGES =
      new Setting<>(
          "ksm.huge_pages",
          Values::parseBoolean,
          "no",
          "Ask for huge pages under untouched memory that is about to be pinned; the advice"
              + " stays.");

  public static final Setting<GrantKeys> GRANTS =
      new Setting<>(
          "ksm.grants",
          text -> Values.parseChoice(text, GrantKeys.class),
          "auto",
          "A peer's key is pooled and bound by a work request, or created by firmware; auto pools"
              + " if a trial passes.");

  public static final Setting<Boolean> JMX =
      new Setting<>(
          "ksm.jmx",
          Values::parseBoolean,
          "yes",
          "Give each domain an MXBean, which mkey4j inspect and jconsole read; it opens no port.");

  public static final Setting<Boolean> TRUST_PEERS =
      new Setting<>(
          "ksm.trust_peers",
          Values::parseBoolean,
          "no",
          "Give a lease the rkey of its whole arena, window or entry, which outlives it, and do not"
              + " zero buffers.");

  public static final Setting<CachePolicy> CACHE_POLICY =
      new Setting<>(
          "cache.policy",
          text -> Values.parseChoice(text, CachePolicy.class),
          "known",
          "Which idle entries are kept: known, those whose memory has a known lifetime; watched,"
              + " also those that the kernel can watch; or manual, all.");

  public static final Setting<Integer> CACHE_MAX_REGIONS =
      new Setting<>(
              "cache.max_regions",
              text -> Values.parseCount(text, 0, Integer.MAX_VALUE),
              "65536",
              "Beyond this many entries, idle ones are evicted.")
          .formerly("rcache_max_regions");
  public static final Setting<Long> CACHE_MAX_BYTES =
      new Setting<>(
              "cache.max_bytes",
              Values::parseSize,
              "16g",
              "Beyond this many cached bytes, idle entries are evicted.")
          .also("cache.max_size")
          .formerly("rcache_max_size");

  public static final Setting<Long> POOL_MAX_BYTES =
      new Setting<>(
          "pool.max_bytes",
          Values::parseSize,
          "16g",
          "The most that one buffer pool pins; a buffer that does not fit is refused.");

  public static final Setting<Long> FILES_MAX_BYTES =
      new Setting<>(
          "files.max_bytes",
          Values::parseSize,
          "4g",
          "Beyond this many mapped bytes, idle files are evicted; a larger file is mapped in"
              + " windows.");

  public static final Setting<Boolean> FILES_IMMUTABLE =
      new Setting<>(
          "files.immutable",
          Values::parseBoolean,
          "no",
          "Vouch that no served file changes in place, so that cached pages need no proof.");

  public static final Setting<Boolean> FILES_READ_WHOLE =
      new Setting<>(
          "files.read_whole",
          Values::parseBoolean,
          "no",
          "Expect all of each file to be served, and register it at its first block.");

  public static final Setting<Boolean> MEMORY_BUDGET =
      new Setting<>(
          "ksm.memory_budget",
          Values::parseBoolean,
          "yes",
          "Refuse to pin what the container's or the host's memory has no room for, beside the"
              + " heap.");

  public static final Setting<Long> MAX_BYTES =
      new Setting<>(
          "ksm.max_bytes",
          Values::parseSize,
          "inf",
          "The most host memory that this process may have registered, in all domains, for this"
              + " domain to register more.");

  static final List<Setting<?>> ALL =
      List.of(
          DEVICE,
          GID_INDEX,
          PKEY,
          SERVICE_LEVEL,
          TRAFFIC_CLASS,
          ACK_TIMEOUT,
          RETRIES,
          DEVX,
          DIRECT_RINGS,
          PREFAULT_THRESHOLD,
          THRESHOLD,
          CHUNK_SIZE,
          THREADS,
          HUGE_PAGES,
          GRANTS,
          TRUST_PEERS,
          MEMORY_BUDGET,
          MAX_BYTES,
          JMX,
          CACHE_POLICY,
          CACHE_MAX_REGIONS,
          CACHE_MAX_BYTES,
          POOL_MAX_BYTES,
          FILES_MAX_BYTES,
          FILES_IMMUTABLE,
          FILES_READ_WHOLE,
          SHOW_KEYS,
          LEAK_SITES);

  /** Stored settings files may have these, which have no effect. The help says why. */
  static final List<Setting<?>> RETIRED =
      List.of(
          new Setting<>(
              "cache.watch_remote",
              Values::parseBoolean,
              "no",
              "an idle entry has no remote right unless ksm.trust_peers is yes"));

  private CoreSettings() {}

  /** What the settings choose for queue pairs. */
  public static PathOptions path(SettingValues settings) {
    return new PathOptions(
        PathOptions.AUTO,
        settings.get(GID_INDEX).value(),
        null,
        settings.get(PKEY).value(),
        settings.get(SERVICE_LEVEL).value(),
        settings.get(TRAFFIC_CLASS).value(),
        settings.get(ACK_TIMEOUT).value(),
        settings.get(RETRIES).value());
  }

  private static long chunkSize(String text) {
    long size = Values.parseSize(text);
    if (Long.bitCount(size) != 1 || size < 4096 || size > KeyLayout.MAX_ENTRY_BYTES) {
      throw new IllegalArgumentException("expected a power of two from 4k to 2g");
    }
    return size;
  }

  private static int threads(String text) {
    return text.equalsIgnoreCase("auto")
        ? Math.min(Runtime.getRuntime().availableProcessors(), 16)
        : Values.parseCount(text, 1, 1024);
  }
}
