/** What every key has in common: rights, the values a peer needs, and the protection domain. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.verbs;
