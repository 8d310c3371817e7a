/** Utilities in plain Java. */
package io.mkey4j.verbs.internal.util;
