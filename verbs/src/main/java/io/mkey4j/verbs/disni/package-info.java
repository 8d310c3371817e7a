/** The adapter for DiSNI 2.1, which the application brings. Nothing else in mkey4j needs DiSNI. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.verbs.disni;
