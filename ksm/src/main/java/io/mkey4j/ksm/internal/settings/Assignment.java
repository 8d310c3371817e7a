package io.mkey4j.ksm.internal.settings;

/** A name and a value as they were written, and where. */
public record Assignment(String name, String text, String source) {}
