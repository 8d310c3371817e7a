/** Declares and parses settings. */
package io.mkey4j.ksm.internal.settings;
