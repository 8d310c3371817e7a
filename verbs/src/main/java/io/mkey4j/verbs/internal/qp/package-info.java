/** Runs queue pairs. */
package io.mkey4j.verbs.internal.qp;
