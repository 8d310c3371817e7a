/** Wires the other packages into a key domain. */
package io.mkey4j.ksm.internal.domain;
