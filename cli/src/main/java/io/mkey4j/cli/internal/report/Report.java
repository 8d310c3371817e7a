package io.mkey4j.cli.internal.report;

import com.google.gson.JsonObject;

/** A command's result, for people and for programs. */
public interface Report {
  String text();

  JsonObject json();
}
