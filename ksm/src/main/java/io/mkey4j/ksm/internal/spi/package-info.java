/** The contract with the modules above {@code ksm}. */
package io.mkey4j.ksm.internal.spi;
