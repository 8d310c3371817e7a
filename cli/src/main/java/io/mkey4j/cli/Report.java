package io.mkey4j.cli;

import com.google.gson.JsonObject;

/** A command's result, for people and for programs. */
interface Report {
  String text();

  JsonObject json();
}
