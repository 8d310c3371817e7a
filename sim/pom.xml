<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.mkey4j</groupId>
    <artifactId>mkey4j-parent</artifactId>
    <version>0.4.0</version>
  </parent>

  <artifactId>mkey4j-sim</artifactId>
  <name>mkey4j-sim</name>
  <description>A strict simulated ConnectX</description>

  <dependencies>
    <dependency>
      <groupId>io.mkey4j</groupId>
      <artifactId>mkey4j-mlx5</artifactId>
    </dependency>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
