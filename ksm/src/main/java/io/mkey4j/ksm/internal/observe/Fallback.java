package io.mkey4j.ksm.internal.observe;

import java.util.Locale;

/** A slower or weaker way that is taken in place of the usual one. */
public enum Fallback {
  CREATED_KEY("firmware creates a peer's key, in place of a pooled one"),
  LIBMLX5_POSTS("pooled keys are bound through libmlx5's calls, in place of its rings"),
  OWN_REGION("a peer's key is a registration of its own, which is slower"),
  OWN_ADDRESS("a peer's key has the memory's own address, in place of a random one"),
  COPIED_FILE("a file takes memory of its own"),
  NO_HUGETLB("a pool's arena has ordinary pages, in place of hugetlb ones"),
  UNFINISHED_TRIAL("a trial of the card is repeated in the background, a few times at most"),
  OTHER_PLAN("a range is registered in another way than was planned");

  public final String description;

  Fallback(String description) {
    this.description = description;
  }

  /** Its name in the statistics. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
