package io.mkey4j.verbs.internal.util;

import io.mkey4j.verbs.Access;

/** The check of a key's rights before a request is made with it. */
public final class Rights {
  private Rights() {}

  public static void check(String whose, Access has, Access needed) {
    if (!has.includes(needed)) {
      throw new IllegalArgumentException(
          "%s has %s, but the request needs %s".formatted(whose, has, needed));
    }
  }

  /** The rights without the remote ones. */
  public static Access local(Access access) {
    return access.includes(Access.LOCAL_WRITE) ? Access.LOCAL_WRITE : Access.LOCAL_READ;
  }
}
