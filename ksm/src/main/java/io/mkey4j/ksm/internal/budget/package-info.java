/** The limits that every domain of the process shares. */
package io.mkey4j.ksm.internal.budget;
