/** Registrations, and the keys derived from them. */
package io.mkey4j.ksm.internal.key;
