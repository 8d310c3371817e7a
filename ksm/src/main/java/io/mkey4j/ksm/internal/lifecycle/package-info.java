/** Orders closing, and owns the threads. */
package io.mkey4j.ksm.internal.lifecycle;
