/** The vendors' bindings. Outside the API promise. */
package io.mkey4j.gpu.internal.driver;
