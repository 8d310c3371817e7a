/** How settings are declared and read. Outside the API promise. */
package io.mkey4j.ksm.internal.settings;
