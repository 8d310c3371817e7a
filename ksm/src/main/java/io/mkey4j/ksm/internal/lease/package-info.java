/** The one lease, and the keys that it gives to peers. */
package io.mkey4j.ksm.internal.lease;
