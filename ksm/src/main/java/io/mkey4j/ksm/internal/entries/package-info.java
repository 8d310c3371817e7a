/** The life of a cache's entries, whatever they hold and are looked up by. */
package io.mkey4j.ksm.internal.entries;
