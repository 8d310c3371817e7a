/** Places new pages on NUMA nodes. */
package io.mkey4j.verbs.internal.numa;
