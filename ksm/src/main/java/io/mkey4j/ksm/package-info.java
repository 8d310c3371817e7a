/**
 * Makes and manages memory keys. Start at {@link io.mkey4j.ksm.KeyDomain}.
 *
 * <p>The library implements the interfaces here, and later releases may add methods to them.
 * Applications implement only the listeners.
 */
@org.jspecify.annotations.NullMarked
package io.mkey4j.ksm;
