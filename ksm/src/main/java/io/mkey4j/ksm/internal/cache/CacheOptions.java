package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;

/**
 * How a cache is set up.
 *
 * @param stripes how many threads can hit without sharing a cache line: a power of two up to 128
 */
public record CacheOptions(CachePolicy policy, int maxRegions, long maxBytes, int stripes) {
  public static CacheOptions from(SettingValues settings) {
    int stripes =
        Math.min(Integer.highestOneBit(Runtime.getRuntime().availableProcessors()) * 8, 128);
    return new CacheOptions(
        settings.get(CoreSettings.CACHE_POLICY),
        settings.get(CoreSettings.CACHE_MAX_REGIONS),
        settings.get(CoreSettings.CACHE_MAX_BYTES),
        stripes);
  }
}
