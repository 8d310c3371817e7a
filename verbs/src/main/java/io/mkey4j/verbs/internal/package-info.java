/** The bindings and the device seams. Outside the API promise. */
package io.mkey4j.verbs.internal;
