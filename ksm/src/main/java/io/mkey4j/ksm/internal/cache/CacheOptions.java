package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.verbs.internal.util.Stripes;

/**
 * How a cache is set up.
 *
 * @param trustPeers whether entries have the remote rights of their leases
 * @param hostMemory whether it is the domain's own cache, whose pages each have one lifetime
 * @param leakSites whether each lease records its stack, for which each hit takes the lock
 * @param stripes how many threads can hit without sharing a cache line: a power of two
 */
public record CacheOptions(
    CachePolicy policy,
    int maxRegions,
    long maxBytes,
    boolean trustPeers,
    boolean hostMemory,
    boolean leakSites,
    int stripes) {
  public static CacheOptions from(SettingValues settings, CachePolicy policy, boolean hostMemory) {
    return new CacheOptions(
        policy,
        settings.get(CoreSettings.CACHE_MAX_REGIONS),
        settings.get(CoreSettings.CACHE_MAX_BYTES),
        settings.get(CoreSettings.TRUST_PEERS),
        hostMemory,
        settings.get(CoreSettings.LEAK_SITES),
        Stripes.COUNT);
  }
}
