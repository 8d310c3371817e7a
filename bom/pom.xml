<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <!-- It has no parent, whose versions of other libraries an import would force on the user. -->
  <groupId>io.mkey4j</groupId>
  <artifactId>mkey4j-bom</artifactId>
  <version>0.4.0</version>
  <packaging>pom</packaging>
  <name>mkey4j-bom</name>
  <description>The versions of mkey4j's libraries</description>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-verbs</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-mlx5</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-sim</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-ksm</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-gpu-bridge</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-netty</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-arrow</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-micrometer</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.mkey4j</groupId>
        <artifactId>mkey4j-spark</artifactId>
        <version>${project.version}</version>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <build>
    <!-- The plugins that commands at the root run in every module. -->
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-clean-plugin</artifactId>
          <version>3.5.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-deploy-plugin</artifactId>
          <version>3.1.4</version>
        </plugin>
        <plugin>
          <artifactId>maven-install-plugin</artifactId>
          <version>3.1.4</version>
        </plugin>
        <plugin>
          <artifactId>maven-dependency-plugin</artifactId>
          <version>3.8.1</version>
        </plugin>
        <plugin>
          <groupId>com.diffplug.spotless</groupId>
          <artifactId>spotless-maven-plugin</artifactId>
          <version>3.5.0</version>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
