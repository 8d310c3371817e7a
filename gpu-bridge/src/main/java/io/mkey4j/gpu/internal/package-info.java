/** The bridge's parts. Outside the API promise. */
package io.mkey4j.gpu.internal;
