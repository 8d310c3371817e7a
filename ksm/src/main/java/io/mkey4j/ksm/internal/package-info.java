/** How keys are made. Outside the API promise. */
package io.mkey4j.ksm.internal;
