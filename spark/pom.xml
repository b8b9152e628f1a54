<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>dev.shuffled</groupId>
  <artifactId>shuffled-spark</artifactId>
  <version>0-SNAPSHOT</version>
  <description>Keeps Spark's shuffle on shuffled's stored exchanges. It needs nothing that Spark does not bring.</description>

  <properties>
    <spark.version>4.3.0</spark.version>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
    <uncompiled.tests>**/ShuffleSuiteIT.java</uncompiled.tests>
    <!-- What spark-submit would give the JVM. -->
    <argLine>
      -Xmx2g -XX:TieredStopAtLevel=1 -Djava.io.tmpdir=${project.build.directory}
      --add-opens=java.base/java.lang.invoke=ALL-UNNAMED --add-opens=java.base/java.nio=ALL-UNNAMED
      --add-opens=java.base/java.util=ALL-UNNAMED --add-opens=java.base/sun.nio.ch=ALL-UNNAMED
    </argLine>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-core_2.13</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
      <exclusions>
        <!-- The largest download, and only Spark's state stores use it. -->
        <exclusion>
          <groupId>org.rocksdb</groupId>
          <artifactId>rocksdbjni</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.14.5</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <finalName>shuffled-spark</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <failOnWarning>true</failOnWarning>
          <compilerArgs>
            <!-- The two left out are about Spark's jars. -->
            <arg>-Xlint:all,-path,-classfile</arg>
            <arg>-proc:none</arg>
          </compilerArgs>
          <testExcludes>
            <testExclude>${uncompiled.tests}</testExclude>
          </testExcludes>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <!-- For suites/compare.py. It runs only when named. -->
          <execution>
            <id>tpch-queries</id>
            <configuration>
              <artifact>org.apache.spark:spark-sql_2.13:${spark.version}:jar:tests</artifact>
              <stripVersion>true</stripVersion>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- "verify" adds the tests that need bin/shuffled, and the linter. -->
      <plugin>
        <artifactId>maven-failsafe-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <excludes>
            <exclude>${uncompiled.tests}</exclude>
            <exclude>**/*$*</exclude>
          </excludes>
          <environmentVariables>
            <SPARK_LOCAL_IP>127.0.0.1</SPARK_LOCAL_IP>
          </environmentVariables>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>integration-test</goal>
              <goal>verify</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <dependencies>
          <dependency>
            <groupId>com.puppycrawl.tools</groupId>
            <artifactId>checkstyle</artifactId>
            <version>12.3.1</version>
          </dependency>
        </dependencies>
        <configuration>
          <configLocation>checkstyle.xml</configLocation>
          <sourceDirectories>
            <sourceDirectory>src</sourceDirectory>
          </sourceDirectories>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>check</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- Spark's own ShuffleSuite, in place of the other tests that need a daemon. -->
    <profile>
      <id>shuffle-suite</id>
      <properties>
        <uncompiled.tests>none</uncompiled.tests>
        <it.test>ShuffleSuiteIT</it.test>
        <checkstyle.skip>true</checkstyle.skip>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.spark</groupId>
          <artifactId>spark-core_2.13</artifactId>
          <version>${spark.version}</version>
          <classifier>tests</classifier>
          <scope>test</scope>
        </dependency>
        <dependency>
          <groupId>org.scalatest</groupId>
          <artifactId>scalatest_2.13</artifactId>
          <version>3.2.20</version>
          <scope>test</scope>
        </dependency>
      </dependencies>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-failsafe-plugin</artifactId>
            <configuration>
              <!-- With these, a local cluster starts its executors from the tests' class path. -->
              <environmentVariables>
                <SPARK_TESTING>1</SPARK_TESTING>
                <SPARK_SCALA_VERSION>2.13</SPARK_SCALA_VERSION>
              </environmentVariables>
              <systemPropertyVariables>
                <spark.testing>true</spark.testing>
                <spark.test.home>${project.build.directory}</spark.test.home>
              </systemPropertyVariables>
            </configuration>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
