/** What a device offers, be it real or simulated. */
package io.mkey4j.verbs.internal.seam;
